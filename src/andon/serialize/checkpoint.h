// Checkpoints in PyTorch's format, which `torch.load` reads and `torch.save` writes.
#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "andon/serialize/value.h"

namespace andon {

/// Replaces the file at `path` (UTF-8) atomically: after any failure it holds the old contents or
/// the new. Tensors keep `requires_grad`, and those that share memory still do when loaded.
/// A `Tensor` and a `std::vector<Tensor>` convert to a `Value`.
ANDON_API void save(const Value& value, const std::string& path);
ANDON_API void save(const Value& value, std::ostream& stream);

/// Reads a checkpoint of either format, checking it as it goes; no code from the file is run.
/// Tensors go to `device`, or else to where they were saved from. An `OrderedDict` arrives as a
/// dict, a `torch.Size` as a tuple, a set as a list and a `Parameter` as a tensor.
/// A path that ends in ".safetensors" is read as such.
ANDON_API Value load(const std::string& path, std::optional<Device> device = std::nullopt);
/// The stream must be seekable, and is read from its current position.
ANDON_API Value load(std::istream& stream, std::optional<Device> device = std::nullopt);

/// LibTorch's forms, for a file that holds one tensor or a sequence of them.
ANDON_API void load(Tensor& tensor, const std::string& path,
                    std::optional<Device> device = std::nullopt);
ANDON_API void load(Tensor& tensor, std::istream& stream,
                    std::optional<Device> device = std::nullopt);
ANDON_API void load(std::vector<Tensor>& tensors, const std::string& path,
                    std::optional<Device> device = std::nullopt);
ANDON_API void load(std::vector<Tensor>& tensors, std::istream& stream,
                    std::optional<Device> device = std::nullopt);

}  // namespace andon
