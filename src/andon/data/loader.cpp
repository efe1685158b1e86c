#include "andon/data/loader.h"

#include <algorithm>
#include <numeric>

#include "andon/core/parallel.h"
#include "andon/generated/creation.h"
#include "andon/generated/random.h"

namespace andon::data {
namespace detail {

void check_options(const DataLoaderOptions& options) {
  ANDON_CHECK_VALUE(options.batch_size() > 0, "DataLoader: batch_size must be positive, got 0");
  ANDON_CHECK_VALUE(options.workers() <= static_cast<size_t>(kMaxThreads),
                    "DataLoader: workers must be at most {}, got {}", kMaxThreads,
                    options.workers());
  ANDON_CHECK_VALUE(options.workers() == 0 || options.max_jobs() != size_t{0},
                    "DataLoader: max_jobs must be positive, got 0");
  const double timeout_ms = options.timeout_ms().value_or(0);
  ANDON_CHECK_VALUE(timeout_ms >= 0, "DataLoader: timeout must be at least 0, got {} ms",
                    timeout_ms);
}

uint64_t draw_seed() { return empty({}, kInt64).random_().item<int64_t>(); }

}  // namespace detail

namespace samplers {

void SequentialSampler::reset(std::optional<size_t> new_size) {
  size_ = new_size.value_or(size_);
  index_ = 0;
}

std::optional<std::vector<size_t>> SequentialSampler::next(size_t batch_size) {
  if (index_ == size_) return std::nullopt;
  std::vector<size_t> indices(std::min(batch_size, size_ - index_));
  std::iota(indices.begin(), indices.end(), index_);
  index_ += indices.size();
  return indices;
}

void RandomSampler::reset(std::optional<size_t> new_size) {
  SequentialSampler::reset(new_size);
  const Tensor order = randperm(static_cast<int64_t>(size()), Generator(detail::draw_seed()));
  const int64_t* first = order.data_ptr<int64_t>();
  order_.assign(first, first + size());
}

std::optional<std::vector<size_t>> RandomSampler::next(size_t batch_size) {
  if (order_.size() != size()) reset();
  auto indices = SequentialSampler::next(batch_size);
  if (indices) {
    for (size_t& index : *indices) index = order_[index];
  }
  return indices;
}

}  // namespace samplers
}  // namespace andon::data
