// Fused attention.
#pragma once

namespace andon {

struct AttentionKernels {};

}  // namespace andon
