// The safetensors format.
#pragma once
