#ifndef LOCKSTEP_SERVICES_TEXT_TEXT_SUPPORT_H_
#define LOCKSTEP_SERVICES_TEXT_TEXT_SUPPORT_H_

#include <cstdint>

namespace lockstep {

// The richest input that a model's files let it take.
enum class TextSupport : uint8_t {
  kTokenIds,  // It has no tokenizer.
  kText,      // It has no chat template that works.
  kChat,
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_TEXT_TEXT_SUPPORT_H_
