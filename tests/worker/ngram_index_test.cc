#include "worker/ngram_index.h"

#include <algorithm>
#include <random>
#include <span>
#include <vector>

#include "gtest/gtest.h"

namespace lockstep {
namespace {

TEST(NgramIndexTest, AMatchIsRealAndNoIndexedNgramIsMissed) {
  std::mt19937 random(0);
  std::vector<TokenId> text;
  NgramIndex index;
  for (int size = 1; size <= 300; ++size) {
    text.push_back(static_cast<TokenId>(random() % 6));
    index.Advance(text);
    const auto occurred = [&](int length) {
      return length < size &&
             !std::ranges::search(std::span(text).first(size - 1),
                                  std::span(text).last(length))
                  .empty();
    };
    const auto [next, length] = index.match();
    ASSERT_LT(next, size);
    EXPECT_TRUE(std::ranges::equal(std::span(text).first(next).last(length),
                                   std::span(text).last(length)));
    for (const int indexed : {1, 2, 4}) {
      EXPECT_EQ(length >= indexed, occurred(indexed)) << size;
    }
  }
}

}  // namespace
}  // namespace lockstep
