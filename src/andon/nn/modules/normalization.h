// Normalisation layers.
#pragma once
