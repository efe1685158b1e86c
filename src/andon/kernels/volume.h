// Windows over volumes, and patches.
#pragma once

namespace andon {

struct VolumeKernels {};

}  // namespace andon
