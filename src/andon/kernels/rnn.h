// The cells of recurrent layers.
#pragma once

namespace andon {

struct RnnKernels {};

}  // namespace andon
