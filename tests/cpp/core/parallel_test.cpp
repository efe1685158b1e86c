#include "andon/core/parallel.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "andon/core/error.h"

namespace andon {
namespace {

class Pool : public testing::TestWithParam<int> {
 protected:
  void SetUp() override { set_num_threads(GetParam()); }
};

// Plain ints, so that a missing synchronisation shows under the thread sanitizer.
bool covers_once(int64_t count, int64_t grain) {
  std::vector<int> visits(count);
  parallel_for(5, 5 + count, grain, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) ++visits[i - 5];
  });
  return visits == std::vector<int>(count, 1);
}

TEST_P(Pool, CoversEachIndexOnce) {
  for (int64_t count = 0; count < 400; ++count) ASSERT_TRUE(covers_once(count, 1 + count % 5));
}

TEST_P(Pool, RunsRangesAtTheSameTimeAfterSleeping) {
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> arrived{0};
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    parallel_for(0, GetParam(), 1, [&](int64_t /*first*/, int64_t /*last*/) {
      ++arrived;
      while (arrived < GetParam()) {
        ANDON_CHECK(std::chrono::steady_clock::now() < deadline, "a worker never came");
        std::this_thread::yield();
      }
    });
    EXPECT_EQ(arrived, GetParam());
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST_P(Pool, RethrowsTheErrorOfTheLowestRange) {
  try {
    parallel_for(0, 100, 1,
                 [](int64_t first, int64_t /*last*/) { ANDON_THROW(Index, "from {}", first); });
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "from 0");
  }
  EXPECT_TRUE(covers_once(100, 1));
}

TEST_P(Pool, ServesNestedAndConcurrentLoops) {
  std::atomic<int> wrong{0};
  std::vector<std::thread> callers(3);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int round = 0; round < 200; ++round) {
        parallel_for(0, 8, 1, [&](int64_t /*first*/, int64_t /*last*/) {
          wrong += covers_once(20, 1) ? 0 : 1;
        });
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(wrong, 0);
}

INSTANTIATE_TEST_SUITE_P(Threads, Pool, testing::Values(1, 2, 7, 3));

}  // namespace
}  // namespace andon
