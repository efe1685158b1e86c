#include "andon/serialize/safetensors.h"

#include <gtest/gtest.h>

#include <cstdio>

#include "andon/core/generator.h"
#include "andon/generated/creation.h"
#include "serialize/fixtures.h"

namespace andon {
namespace {

using serialize::Dict;

TEST(Safetensors, WritesTheFormatsBytes) {
  using namespace std::string_literals;
  const std::string header = R"({"a":{"dtype":"I16","shape":[2],"data_offsets":[0,4]}}  )";
  EXPECT_EQ(safetensors::save(Dict{{"a", arange(2).to(kInt16)}}),
            "\x38\0\0\0\0\0\0\0"s + header + "\0\0\1\0"s);
}

TEST(Safetensors, ReadsAFileWholeOrInParts) {
  const std::string path = format("{}andon-{}.safetensors", testing::TempDir(), Generator().seed());
  const Tensor weight = arange(6).view({2, 3}).t();
  safetensors::save_file(Dict{{"weight", weight}}, path, safetensors::Metadata{{"step", "7"}});
  EXPECT_TRUE(load(path).at("weight").as_tensor().equal(weight));

  const safetensors::Reader reader(path, /*mapped=*/true);
  std::remove(path.c_str());
  EXPECT_EQ(reader.metadata(), (safetensors::Metadata{{"step", "7"}}));
  EXPECT_EQ(reader.entry("weight").dtype, "I64");
  EXPECT_TRUE(reader.read_rows("weight", 1, 3).equal(weight.slice(0, 1, 3)));
  EXPECT_REFUSED(reader.read_rows("weight", 1, 4), "got [1, 4) for shape [3, 2]");
}

TEST(Safetensors, RefusesWhatTheFormatCannotHold) {
  EXPECT_REFUSED(safetensors::save(Dict{{"epoch", 3}}), "expected names and tensors");
  EXPECT_REFUSED(safetensors::save(Dict{{"\xff", ones({1})}}), "UTF-8");
  EXPECT_REFUSED(safetensors::load(safetensors::save({}) + "x"), "but 1 follow");
}

}  // namespace
}  // namespace andon
