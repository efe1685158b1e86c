// Running folds and searches along lines.
#pragma once

namespace andon {

struct ScanKernels {};

}  // namespace andon
