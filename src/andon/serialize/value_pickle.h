// Between a `Value` and the pickle that PyTorch uses for the same object.
#pragma once

#include <optional>

#include "andon/serialize/archive.h"
#include "andon/serialize/value.h"

namespace andon::serialize {

/// Protocol 2, within what `torch.load` accepts by default.
ArchiveContents pickle(const Value& value);

/// Tensors go to `device`, or else to where they were saved from.
Value unpickle(ArchiveReader& archive, std::optional<Device> device);

}  // namespace andon::serialize
