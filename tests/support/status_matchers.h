#ifndef LOCKSTEP_TESTS_SUPPORT_STATUS_MATCHERS_H_
#define LOCKSTEP_TESTS_SUPPORT_STATUS_MATCHERS_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/status_macros.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace lockstep::testing {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches a Status or StatusOr with `code` whose message holds `fragment`.
MATCHER_P2(FailsWith, code, fragment, "") {
  const absl::Status& status = StatusOf(arg);
  *result_listener << "the status is " << status;
  return status.code() == code &&
         std::string(status.message()).find(fragment) != std::string::npos;
}

}  // namespace lockstep::testing

#define EXPECT_OK(expr) \
  EXPECT_EQ(::lockstep::testing::StatusOf(expr), ::absl::OkStatus())
#define ASSERT_OK(expr) \
  ASSERT_EQ(::lockstep::testing::StatusOf(expr), ::absl::OkStatus())

// NOLINTBEGIN(bugprone-macro-parentheses): `lhs` may be a declaration.
#define ASSERT_OK_AND_ASSIGN(lhs, expr)                \
  auto LOCKSTEP_CONCAT(status_or_, __LINE__) = (expr); \
  ASSERT_OK(LOCKSTEP_CONCAT(status_or_, __LINE__));    \
  lhs = *std::move(LOCKSTEP_CONCAT(status_or_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

#endif  // LOCKSTEP_TESTS_SUPPORT_STATUS_MATCHERS_H_
