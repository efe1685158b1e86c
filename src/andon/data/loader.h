// The loader: a dataset, an order and a batch size.
#pragma once

#include <iterator>
#include <memory>
#include <type_traits>

#include "andon/data/samplers.h"
#include "andon/data/workers.h"
#include "andon/nn/options.h"

namespace andon::data {

struct DataLoaderOptions {
  DataLoaderOptions(size_t batch_size = 1) : batch_size_(batch_size) {}

  ANDON_ARG(size_t, batch_size);
  /// Threads that load ahead, each from a copy of the dataset. With 0, the caller's thread loads.
  ANDON_ARG(size_t, workers) = 0;
  /// How many batches the workers may have in hand; by default two each.
  ANDON_ARG(std::optional<size_t>, max_jobs);
  /// How long to wait for the workers' next batch before throwing.
  ANDON_ARG(std::optional<double>, timeout_ms);
  /// False hands over whichever batch is ready first.
  ANDON_ARG(bool, enforce_ordering) = true;
  /// Leaves out a short last batch.
  ANDON_ARG(bool, drop_last) = false;

 public:
  /// Takes a `std::chrono::duration`, without making every program parse that large header.
  template <class Duration, class Period = typename Duration::period>
  DataLoaderOptions& timeout(Duration duration) {
    return timeout_ms(1000.0 * static_cast<double>(duration.count()) * Period::num / Period::den);
  }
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
    if constexpr (std::is_copy_constructible_v<Dataset>) {
      copies_ = std::vector<Dataset>(options.workers(), dataset_);
    } else {
      ANDON_CHECK_VALUE(options.workers() == 0,
                        "DataLoader: workers need a dataset that can be copied, got {} workers",
                        options.workers());
    }
  }

  Iterator begin() {
    workers_.reset();
    // Drawn without workers too, which keeps the generator in step with a Python program's.
    const uint64_t seed = detail::draw_seed();
    sampler_.reset(std::nullopt);
    is_sampler_done_ = false;
    if (options_.workers() > 0) {
      workers_ =
          std::make_unique<detail::Workers>(options_.workers(), seed, options_.enforce_ordering());
    }
    advance();
    return Iterator(this);
  }
  Iterator end() { return Iterator(); }
  const DataLoaderOptions& options() const { return options_; }

 private:
  std::optional<typename Sampler::BatchRequestType> next_request() {
    if (is_sampler_done_) return std::nullopt;
    auto request = sampler_.next(options_.batch_size());
    is_sampler_done_ =
        !request || (options_.drop_last() && request->size() < options_.batch_size());
    if (is_sampler_done_) request.reset();
    return request;
  }

  void prefetch() {
    while (workers_->outstanding() < options_.max_jobs().value_or(2 * options_.workers())) {
      auto request = next_request();
      if (!request) return;
      workers_->submit([copies = copies_.data(), indices = std::move(*request)](size_t worker) {
        return std::make_shared<BatchType>(copies[worker].get_batch(indices));
      });
    }
  }

  void advance() {
    batch_.reset();
    if (!workers_) {
      if (const auto request = next_request()) batch_.emplace(dataset_.get_batch(*request));
      return;
    }
    prefetch();
    if (workers_->outstanding() == 0) {
      workers_.reset();
      return;
    }
    const auto batch = workers_->take(options_.timeout_ms());
    batch_.emplace(std::move(*static_cast<BatchType*>(batch.get())));
    prefetch();
  }

  Dataset dataset_;
  Sampler sampler_;
  DataLoaderOptions options_;
  std::optional<BatchType> batch_;
  bool is_sampler_done_ = false;
  std::vector<Dataset> copies_;
  // After the copies, so that the threads end before what they read.
  std::unique_ptr<detail::Workers> workers_;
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
