#ifndef LOCKSTEP_MODELS_TOKENIZER_PIECE_H_
#define LOCKSTEP_MODELS_TOKENIZER_PIECE_H_

#include <cstddef>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/status_macros.h"

namespace lockstep::tokenization {

// The most text that is encoded at once, before or after normalization.
inline constexpr size_t kMaxTextBytes = size_t{1} << 28;

inline absl::Status CheckGrowth(std::string_view text) {
  if (text.size() <= kMaxTextBytes) return absl::OkStatus();
  return Invalid("the text grows past the limit of %d bytes", kMaxTextBytes);
}

// A stretch of UTF-8 on its way through the stages of encoding.
struct Piece {
  std::string_view text;
  // Whether it begins where the input does. Metaspace may mark only that one.
  bool starts_input = false;

  Piece Slice(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin), starts_input && begin == 0};
  }
};

// Takes a piece that is not empty, and is valid only during the call.
using PieceSink = absl::FunctionRef<absl::Status(Piece)>;

}  // namespace lockstep::tokenization

#endif  // LOCKSTEP_MODELS_TOKENIZER_PIECE_H_
