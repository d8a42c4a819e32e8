#include "services/cli/chat_command.h"

#include <unistd.h>

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/ascii.h"
#include "core/file.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "services/cli/client_flags.h"
#include "services/cli/command_line.h"
#include "services/cli/terminal/answer_printer.h"
#include "services/cli/terminal/text_input.h"
#include "services/image/image_file.h"

ABSL_FLAG(std::string, system, "",
          "A system message that opens the conversation.");
ABSL_FLAG(std::string, image, "",
          "A PNG or JPEG file that goes with the first message.");

namespace lockstep {
namespace {

constexpr const char* kHelp =
    "/clear forgets the conversation, Ctrl-C stops an answer, and /exit or "
    "Ctrl-D leaves.";

// A slash and one word. A line such as "/etc/hosts is what?" is a message.
bool IsCommand(const std::string& line) {
  return line.size() > 1 && line.starts_with('/') &&
         line.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 1) ==
             std::string::npos;
}

// They are checked before a model is loaded or a question is typed.
absl::StatusOr<std::vector<std::string>> ImagesFromFlags() {
  std::vector<std::string> files;
  for (const std::string& path : GivenValues("image")) {
    ASSIGN_OR_RETURN(std::string file,
                     ReadBinaryFile(path, image::kMaxFileBytes));
    RETURN_IF_ERROR(WithContext(image::ReadHeader(file).status(), path));
    files.push_back(std::move(file));
  }
  return files;
}

// One conversation. Answers go to standard output, all else to standard error.
class Conversation {
 public:
  Conversation(TextModel& model, GenerateOptions options,
               std::vector<std::string> images)
      : model_(model),
        options_(std::move(options)),
        images_(std::move(images)) {
    Clear();
  }

  absl::Status Run() {
    const ScopedInterruptHandler interrupts;
    if (interactive_) {
      absl::FPrintF(stderr, "Chatting with %s.\n%s\n", model_.Info().name,
                    kHelp);
    }
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<std::string> line, AskForLine());
      if (!line) return absl::OkStatus();
      const std::string trimmed(absl::StripAsciiWhitespace(*line));
      if (trimmed == "/exit") return absl::OkStatus();
      if (trimmed == "/clear") {
        Clear();
        absl::FPrintF(stderr, "[the conversation is cleared]\n");
      } else if (IsCommand(trimmed)) {
        absl::FPrintF(stderr, "%s\n", kHelp);
      } else if (!trimmed.empty()) {
        RETURN_IF_ERROR(Answer(*line));
      }
    }
  }

 private:
  void Clear() {
    history_.clear();
    std::string system = absl::GetFlag(FLAGS_system);
    if (!system.empty()) history_.push_back({"system", std::move(system)});
  }

  // Nothing at the end of the input. Ctrl-C gives an empty line.
  absl::StatusOr<std::optional<std::string>> AskForLine() const {
    if (interactive_) absl::FPrintF(stderr, "\n> ");
    absl::StatusOr<std::optional<std::string>> line = ReadLine();
    ScopedInterruptHandler::TakeInterrupt();  // It must not stop the answer.
    if (absl::IsCancelled(line.status())) return "";
    if (interactive_ && line.ok() && !*line) absl::FPrintF(stderr, "\n");
    return line;
  }

  absl::Status Answer(const std::string& question) {
    const bool is_first = !HasAnswers();
    history_.push_back({"user", question});
    if (is_first) history_.back().images = images_;
    TokenStream stream = model_.Chat(history_, options_);
    ASSIGN_OR_RETURN(std::string answer, PrintAnswer(stream, model_.Info()));
    const bool stopped = absl::IsCancelled(stream.Err());
    if (stopped) absl::FPrintF(stderr, "[stopped]\n");
    if (stream.Err().ok() || (stopped && !answer.empty())) {
      history_.push_back({"assistant", std::move(answer)});
    } else {
      history_.pop_back();  // Templates want the roles to alternate.
    }
    if (FilledContext(stream.outcome(), model_.Info())) ExplainFullContext();
    return stopped ? absl::OkStatus() : Recover(stream.Err());
  }

  // Reports an error that the user can get past, and returns any other.
  absl::Status Recover(const absl::Status& error) const {
    if (error.ok() || !interactive_ || absl::IsFailedPrecondition(error)) {
      return error;
    }
    LogError("%s", error.message());
    // With these options and this template an earlier turn went through, so
    // what is refused now is most likely the length.
    if (HasAnswers() && absl::IsInvalidArgument(error)) ExplainFullContext();
    return absl::OkStatus();
  }

  bool HasAnswers() const {
    return !history_.empty() && history_.back().role == "assistant";
  }

  void ExplainFullContext() const {
    absl::FPrintF(stderr,
                  "[the whole conversation must fit in %d tokens; type /clear "
                  "to start a new one]\n",
                  model_.Info().context_length);
  }

  TextModel& model_;
  const GenerateOptions options_;
  const std::vector<std::string> images_;
  const bool interactive_ = isatty(STDIN_FILENO) != 0;
  std::vector<Message> history_;
};

}  // namespace

absl::Status RunChat() {
  ASSIGN_OR_RETURN(GenerateOptions options, GenerateOptionsFromFlags());
  ASSIGN_OR_RETURN(std::vector<std::string> images, ImagesFromFlags());
  ASSIGN_OR_RETURN(const std::unique_ptr<TextModel> model,
                   OpenModelFromFlags());
  if (!images.empty() && !model->Info().accepts_images) {
    return Invalid("--image: %s does not accept images", model->Info().name);
  }
  return Conversation(*model, std::move(options), std::move(images)).Run();
}

}  // namespace lockstep
