// The loader: a dataset, an order and a batch size.
#pragma once

#include <iterator>
#include <memory>

#include "andon/data/samplers.h"
#include "andon/nn/options.h"

namespace andon::data {

struct DataLoaderOptions {
  DataLoaderOptions(size_t batch_size = 1) : batch_size_(batch_size) {}

  ANDON_ARG(size_t, batch_size);
  /// Batches load on the calling thread, in order. Asking for workers gives a warning.
  ANDON_ARG(size_t, workers) = 0;
  /// Leaves out a short last batch.
  ANDON_ARG(bool, drop_last) = false;
};

namespace detail {

ANDON_API void check_options(const DataLoaderOptions& options);
/// Takes a seed from the default generator, as Python's loader and sampler each do per epoch.
ANDON_API uint64_t draw_seed();

}  // namespace detail

/// Each `begin` starts an epoch: `for (auto& batch : *loader)`.
template <class Dataset, class Sampler>
class StatelessDataLoader {
 public:
  using BatchType = typename Dataset::BatchType;

  class Iterator {
   public:
    using difference_type = std::ptrdiff_t;
    using value_type = BatchType;
    using pointer = BatchType*;
    using reference = BatchType&;
    using iterator_category = std::input_iterator_tag;

    explicit Iterator(StatelessDataLoader* loader = nullptr) : loader_(loader) {}

    BatchType& operator*() const {
      ANDON_CHECK(!is_done(), "the data loader has no more batches in this epoch");
      return *loader_->batch_;
    }
    BatchType* operator->() const { return &**this; }
    Iterator& operator++() {
      ANDON_CHECK(!is_done(), "the data loader has no more batches in this epoch");
      loader_->advance();
      return *this;
    }
    bool operator==(const Iterator& other) const { return is_done() == other.is_done(); }

   private:
    bool is_done() const { return loader_ == nullptr || !loader_->batch_; }

    StatelessDataLoader* loader_;
  };

  StatelessDataLoader(Dataset dataset, Sampler sampler, DataLoaderOptions options)
      : dataset_(std::move(dataset)), sampler_(std::move(sampler)), options_(options) {
    detail::check_options(options);
  }

  Iterator begin() {
    // Unused, but drawing it keeps the generator in step with a Python program's.
    detail::draw_seed();
    sampler_.reset(std::nullopt);
    advance();
    return Iterator(this);
  }
  Iterator end() { return Iterator(); }
  const DataLoaderOptions& options() const { return options_; }

 private:
  void advance() {
    batch_.reset();
    const auto request = sampler_.next(options_.batch_size());
    if (!request || (options_.drop_last() && request->size() < options_.batch_size())) return;
    batch_.emplace(dataset_.get_batch(*request));
  }

  Dataset dataset_;
  Sampler sampler_;
  DataLoaderOptions options_;
  std::optional<BatchType> batch_;
};

template <class Dataset, class Sampler>
std::unique_ptr<StatelessDataLoader<Dataset, Sampler>> make_data_loader(Dataset dataset,
                                                                        Sampler sampler,
                                                                        DataLoaderOptions options) {
  return std::make_unique<StatelessDataLoader<Dataset, Sampler>>(std::move(dataset),
                                                                 std::move(sampler), options);
}

/// Shuffles, unless `Sampler` says otherwise.
template <class Sampler = samplers::RandomSampler, class Dataset>
std::unique_ptr<StatelessDataLoader<Dataset, Sampler>> make_data_loader(
    Dataset dataset, DataLoaderOptions options = {}) {
  const std::optional<size_t> size = dataset.size();
  ANDON_CHECK(size.has_value(), "make_data_loader: a dataset without a size needs a sampler");
  return make_data_loader(std::move(dataset), Sampler(*size), options);
}

}  // namespace andon::data
