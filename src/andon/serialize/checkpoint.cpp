#include "andon/serialize/checkpoint.h"

#include <cerrno>
#include <istream>
#include <ostream>

#include "andon/serialize/safetensors.h"
#include "andon/serialize/value_pickle.h"

namespace andon {
namespace {

Tensor tensor_in(const Value& value) {
  ANDON_CHECK_TYPE(value.is_tensor() || value.is_none(),
                   "load: expected the checkpoint to hold a tensor here, got {}", value.kind());
  return value.is_none() ? Tensor() : value.as_tensor();
}

std::vector<Tensor> tensors_in(const Value& value) {
  ANDON_CHECK_TYPE(value.is_sequence(), "load: expected the checkpoint to hold a list, got {}",
                   value.kind());
  std::vector<Tensor> tensors;
  for (const Value& item : value.as_list()) tensors.push_back(tensor_in(item));
  return tensors;
}

}  // namespace

void save(const Value& value, const std::string& path) {
  serialize::write_archive(serialize::pickle(value), path);
}

void save(const Value& value, std::ostream& stream) {
  const auto check = [](const std::ostream& written) {
    if (!written) throw Error(ErrorKind::Os, "save: cannot write to the stream", EIO);
  };
  serialize::write_archive(serialize::pickle(value), [&](std::string_view bytes) {
    check(stream.write(bytes.data(), static_cast<std::streamsize>(bytes.size())));
  });
  check(stream.flush());
}

Value load(const std::string& path, std::optional<Device> device) {
  if (path.ends_with(".safetensors")) return safetensors::load_file(path, device.value_or(kCPU));
  const auto source = serialize::file_source(path);
  return serialize::unpickle(*serialize::open_archive(*source), device);
}

Value load(std::istream& stream, std::optional<Device> device) {
  const std::streampos start = stream.tellg();
  const auto source = serialize::stream_source(stream);
  const auto archive = serialize::open_archive(*source);
  Value value = serialize::unpickle(*archive, device);
  stream.seekg(start + static_cast<std::streamoff>(archive->end()));
  return value;
}

void load(Tensor& tensor, const std::string& path, std::optional<Device> device) {
  tensor = tensor_in(load(path, device));
}

void load(Tensor& tensor, std::istream& stream, std::optional<Device> device) {
  tensor = tensor_in(load(stream, device));
}

void load(std::vector<Tensor>& tensors, const std::string& path, std::optional<Device> device) {
  tensors = tensors_in(load(path, device));
}

void load(std::vector<Tensor>& tensors, std::istream& stream, std::optional<Device> device) {
  tensors = tensors_in(load(stream, device));
}

}  // namespace andon
