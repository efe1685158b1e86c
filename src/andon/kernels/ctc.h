// Connectionist temporal classification.
#pragma once

namespace andon {

struct CtcKernels {};

}  // namespace andon
