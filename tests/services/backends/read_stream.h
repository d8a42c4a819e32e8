#ifndef LOCKSTEP_TESTS_SERVICES_BACKENDS_READ_STREAM_H_
#define LOCKSTEP_TESTS_SERVICES_BACKENDS_READ_STREAM_H_

#include <chrono>
#include <functional>
#include <thread>
#include <vector>

#include "core/token_stream.h"

namespace lockstep::testing {

using Ids = std::vector<TokenId>;

inline Ids ReadIds(TokenStream& stream) {
  Ids ids;
  for (const Token& token : stream) ids.push_back(token.id);
  return ids;
}

// The error, once it has been read to its end.
inline absl::Status ReadError(TokenStream stream) {
  ReadIds(stream);
  return stream.Err();
}

// False if a minute passes first.
inline bool Eventually(const std::function<bool()>& condition) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_SERVICES_BACKENDS_READ_STREAM_H_
