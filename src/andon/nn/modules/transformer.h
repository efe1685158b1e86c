// Attention and the Transformer.
#pragma once
