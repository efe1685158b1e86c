// The threads on which a loader makes batches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "andon/core/platform/export.h"

namespace andon::data::detail {

/// Worker k has a default generator of its own, seeded with `seed + k` as in Python.
class ANDON_API Workers {
 public:
  /// Runs on the worker whose number it is given.
  using Job = std::function<std::shared_ptr<void>(size_t worker)>;

  /// `in_order` deals jobs out by turns and returns their results in that order, which makes
  /// random transforms repeatable. Otherwise, whoever is first goes first.
  Workers(size_t count, uint64_t seed, bool in_order);
  /// Waits for the jobs that have started, and drops the others.
  ~Workers();

  void submit(Job job);
  /// Jobs that were submitted and not yet taken.
  size_t outstanding() const;
  /// The next result, or the exception of its job. After a timeout the job is still outstanding.
  std::shared_ptr<void> take(std::optional<double> timeout_ms);

 private:
  class Crew;

  std::unique_ptr<Crew> crew_;
};

}  // namespace andon::data::detail
