#include "andon/data/workers.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "andon/core/error.h"
#include "andon/core/thread_generator.h"

namespace andon::data::detail {

class Workers::Crew {
 public:
  Crew(size_t count, bool in_order) : count_(count), in_order_(in_order) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  ~Crew() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    submitted_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  // Not the constructor's work: if a thread cannot start, the destructor must join the others.
  void start(uint64_t seed) {
    for (size_t k = 0; k < count_; ++k) threads_.emplace_back([=, this] { serve(k, seed + k); });
  }

  void submit(Job job) {
    const std::lock_guard lock(mutex_);
    Task& task = tasks_.emplace_back();
    task.job = std::move(job);
    task.number = next_number_++;
    submitted_.notify_all();
  }

  size_t outstanding() {
    const std::lock_guard lock(mutex_);
    return tasks_.size();
  }

  std::shared_ptr<void> take(std::optional<double> timeout_ms) {
    std::unique_lock lock(mutex_);
    ANDON_CHECK(!tasks_.empty(), "DataLoader: no batch was asked for");
    auto found = tasks_.end();
    const auto is_ready = [&] {
      found = in_order_ ? tasks_.begin() : std::ranges::find(tasks_, true, &Task::is_done);
      return found != tasks_.end() && found->is_done;
    };
    if (timeout_ms) {
      // A longer wait would overflow the clock's nanoseconds.
      constexpr double kLongestMs = 1e12;
      const std::chrono::duration<double, std::milli> timeout(std::min(*timeout_ms, kLongestMs));
      ANDON_CHECK(finished_.wait_for(lock, timeout, is_ready),
                  "DataLoader: timed out after {} ms, waiting for batch {}", *timeout_ms,
                  tasks_.front().number);
    } else {
      finished_.wait(lock, is_ready);
    }
    Task task = std::move(*found);
    tasks_.erase(found);
    if (task.error) std::rethrow_exception(task.error);
    return std::move(task.result);
  }

 private:
  struct Task {
    Job job;
    size_t number = 0;
    bool is_started = false;
    bool is_done = false;
    std::shared_ptr<void> result;
    std::exception_ptr error;
  };

  void serve(size_t worker, uint64_t seed) {
    const ThreadGeneratorGuard generator(seed);
    const auto is_mine = [&](const Task& task) {
      return !task.is_started && (!in_order_ || task.number % count_ == worker);
    };
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      const auto task = std::ranges::find_if(tasks_, is_mine);
      if (task == tasks_.end()) {
        submitted_.wait(lock);
        continue;
      }
      task->is_started = true;
      lock.unlock();
      try {
        task->result = task->job(worker);
      } catch (...) {
        task->error = std::current_exception();
      }
      lock.lock();
      task->is_done = true;
      finished_.notify_one();
    }
  }

  size_t count_;
  bool in_order_;
  std::mutex mutex_;
  std::condition_variable submitted_;
  std::condition_variable finished_;
  std::list<Task> tasks_;
  size_t next_number_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

Workers::Workers(size_t count, uint64_t seed, bool in_order)
    : crew_(std::make_unique<Crew>(count, in_order)) {
  crew_->start(seed);
}

Workers::~Workers() = default;

void Workers::submit(Job job) { crew_->submit(std::move(job)); }

size_t Workers::outstanding() const { return crew_->outstanding(); }

std::shared_ptr<void> Workers::take(std::optional<double> timeout_ms) {
  return crew_->take(timeout_ms);
}

}  // namespace andon::data::detail
