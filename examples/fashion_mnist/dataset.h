// Reads Fashion-MNIST's gzipped IDX files.
#pragma once

#include <andon/andon.h>
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

/// An array of bytes: two zeros, a type, the number of dims, big-endian sizes, the data.
inline andon::Tensor read_idx(const std::string& path, int64_t limit) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), &gzclose);
  const auto read = [&](void* data, size_t count) {
    if (!file || gzfread(data, 1, count, file.get()) != count) {
      throw std::runtime_error("cannot read " + path +
                               "\nInstall dataset-fashion-mnist, or pass --data.");
    }
  };
  uint8_t word[4];
  read(word, sizeof(word));
  if (word[2] != 8 || word[3] == 0) throw std::runtime_error(path + " is not an IDX file of bytes");
  std::vector<int64_t> sizes(word[3]);
  for (int64_t& size : sizes) {
    read(word, sizeof(word));
    for (const uint8_t byte : word) size = size << 8 | byte;
  }
  sizes[0] = std::min(sizes[0], limit);
  andon::Tensor array = andon::empty(sizes, andon::kUInt8);
  read(array.data_ptr(), array.nbytes());
  return array;
}

struct Split {
  Split(const std::string& folder, const std::string& name, int64_t limit)
      : images(read_idx(folder + "/" + name + "-images-idx3-ubyte.gz", limit).unsqueeze(1)),
        labels(read_idx(folder + "/" + name + "-labels-idx1-ubyte.gz", limit).to(andon::kInt64)) {}

  int64_t size() const { return images.size(0); }

  andon::Tensor images;
  andon::Tensor labels;
};
