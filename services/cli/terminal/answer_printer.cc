#include "services/cli/terminal/answer_printer.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <string_view>

#include "absl/strings/ascii.h"
#include "core/file.h"
#include "core/status_macros.h"

namespace lockstep {
namespace {

std::atomic<bool> interrupted = false;

// Wakes PrintAnswer() for new tokens or for Ctrl-C. A signal handler may post a
// POSIX semaphore, and may touch no C++ one.
sem_t& Wakeup() {
  static sem_t semaphore;
  [[maybe_unused]] static const int kInitialized = sem_init(&semaphore, 0, 0);
  return semaphore;
}

void OnInterrupt(int /*signal*/) {
  interrupted = true;
  sem_post(&Wakeup());
}

absl::Status Print(std::string text) {
  // A model's output must not drive the terminal.
  static const bool kIsTerminal = isatty(STDOUT_FILENO) != 0;
  if (kIsTerminal) {
    std::erase_if(text, [](char c) {
      return absl::ascii_iscntrl(c) && c != '\n' && c != '\t';
    });
  }
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t count = write(STDOUT_FILENO, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) return ErrnoError("standard output");
    if (count > 0) rest.remove_prefix(count);
  }
  return absl::OkStatus();
}

const char* DescribeEnd(const Outcome& outcome, const ModelInfo& model) {
  if (FilledContext(outcome, model)) return ", the context is full";
  return outcome.finish_reason == FinishReason::kLength
             ? ", cut off by --max-tokens"
             : "";
}

void PrintSummary(const Outcome& outcome, const ModelInfo& model) {
  const GenerateMetrics& metrics = outcome.metrics;
  absl::FPrintF(
      stderr,
      "[prompt %d tokens in %.0f ms, answer %d tokens at %.1f "
      "tokens/s, seed %d%s]\n",
      metrics.prompt_tokens,
      std::chrono::duration<double, std::milli>(metrics.prefill_duration)
          .count(),
      metrics.generated_tokens, metrics.decode_tokens_per_sec, outcome.seed,
      DescribeEnd(outcome, model));
}

}  // namespace

absl::StatusOr<std::string> PrintAnswer(TokenStream& stream,
                                        const ModelInfo& model) {
  std::string answer;
  StreamChunk chunk;
  while (!chunk.outcome) {
    stream.OnReady([] { sem_post(&Wakeup()); });
    sem_wait(&Wakeup());  // Waking for nothing only polls once more.
    if (ScopedInterruptHandler::TakeInterrupt()) stream.Cancel();
    chunk = stream.Poll();
    RETURN_IF_ERROR(Print(chunk.text));
    answer += chunk.text;
  }
  if (stream.Err().ok() || !answer.empty()) RETURN_IF_ERROR(Print("\n"));
  if (stream.Err().ok()) PrintSummary(stream.outcome(), model);
  return answer;
}

bool FilledContext(const Outcome& outcome, const ModelInfo& model) {
  const GenerateMetrics& metrics = outcome.metrics;
  return outcome.finish_reason == FinishReason::kLength &&
         metrics.prompt_tokens + metrics.generated_tokens >=
             model.context_length;
}

ScopedInterruptHandler::ScopedInterruptHandler() {
  Wakeup();  // The handler must not be the one to initialize it.
  struct sigaction action{};
  action.sa_handler = OnInterrupt;
  sigaction(SIGINT, &action, &previous_);
}

ScopedInterruptHandler::~ScopedInterruptHandler() {
  sigaction(SIGINT, &previous_, nullptr);
}

bool ScopedInterruptHandler::TakeInterrupt() {
  return interrupted.exchange(false);
}

}  // namespace lockstep
