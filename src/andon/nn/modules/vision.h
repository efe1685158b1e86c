// Layers that pad, resample and rearrange images.
#pragma once
