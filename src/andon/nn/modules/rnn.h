// Recurrent layers.
#pragma once
