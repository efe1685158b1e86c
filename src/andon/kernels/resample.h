// Interpolation.
#pragma once

namespace andon {

struct ResampleKernels {};

}  // namespace andon
