// The order in which a loader visits a dataset.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "andon/core/platform/export.h"

namespace andon::data::samplers {

template <class BatchRequest = std::vector<size_t>>
class Sampler {
 public:
  using BatchRequestType = BatchRequest;

  Sampler() = default;
  Sampler(const Sampler&) = default;
  Sampler& operator=(const Sampler&) = default;
  virtual ~Sampler() = default;

  /// Starts an epoch, over a dataset of `new_size` if that is given.
  virtual void reset(std::optional<size_t> new_size) = 0;
  /// The next indices, at most `batch_size` of them; nothing once the epoch is over.
  virtual std::optional<BatchRequest> next(size_t batch_size) = 0;
};

/// Every index, in order.
class ANDON_API SequentialSampler : public Sampler<> {
 public:
  explicit SequentialSampler(size_t size) : size_(size) {}

  void reset(std::optional<size_t> new_size = std::nullopt) override;
  std::optional<std::vector<size_t>> next(size_t batch_size) override;
  /// How many indices this epoch has given.
  size_t index() const { return index_; }

 protected:
  size_t size() const { return size_; }

 private:
  size_t size_;
  size_t index_ = 0;
};

/// A fresh permutation each epoch: with the same seed, that of Python's `RandomSampler`.
class ANDON_API RandomSampler : public SequentialSampler {
 public:
  using SequentialSampler::SequentialSampler;

  void reset(std::optional<size_t> new_size = std::nullopt) override;
  std::optional<std::vector<size_t>> next(size_t batch_size) override;

 private:
  std::vector<size_t> order_;
};

}  // namespace andon::data::samplers
