#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_BOUNDS_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_BOUNDS_H_

#include <cstddef>

namespace lockstep::jinja {

// A template is a program that comes with a download, so all that it can spend
// is bounded. docs/chat-templates.md lists these figures.

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;

// These three keep the stack under 512 KB.
inline constexpr int kMaxSourceNesting = 64;      // Of blocks and brackets.
inline constexpr int kMaxExpressionHeight = 200;  // Of a chain: a + b + ...
inline constexpr int kMaxRenderDepth = 400;       // Includes macro calls.

// A fuzzer would spend its time in renders that run up to the real bounds.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
inline constexpr size_t kBoundDivisor = 256;
#else
inline constexpr size_t kBoundDivisor = 1;
#endif

// A step is one node evaluated, one item visited or kBytesPerStep bytes read.
inline constexpr size_t kMaxSteps = 50'000'000 / kBoundDivisor;
inline constexpr size_t kBytesPerStep = 16;

inline constexpr size_t kMaxOutputBytes = (size_t{32} << 20) / kBoundDivisor;
// All the values that one render makes, its output included.
inline constexpr size_t kMaxMemoryBytes = (size_t{256} << 20) / kBoundDivisor;

// The limit of Jinja's own sandbox.
inline constexpr size_t kMaxRangeItems = 100'000;

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_BOUNDS_H_
