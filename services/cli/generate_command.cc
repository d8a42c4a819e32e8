#include "services/cli/generate_command.h"

#include <unistd.h>

#include <memory>
#include <utility>

#include "core/status_macros.h"
#include "services/cli/client_flags.h"
#include "services/cli/terminal/answer_printer.h"
#include "services/cli/terminal/text_input.h"

namespace lockstep {
namespace {

absl::StatusOr<std::string> ReadPrompt(std::span<const std::string> arguments) {
  if (arguments.size() > 1) {
    return Invalid("generate takes one prompt, not %d; put it in quotes",
                   arguments.size());
  }
  if (arguments.size() == 1 && arguments[0] != "-") return arguments[0];
  if (arguments.empty() && isatty(STDIN_FILENO) != 0) {
    return Invalid(
        "generate needs a prompt, as in `lockstep generate \"Once upon a "
        "time\"`, or on standard input");
  }
  return ReadStandardInput();
}

}  // namespace

absl::Status RunGenerate(std::span<const std::string> arguments) {
  ASSIGN_OR_RETURN(GenerateOptions options, GenerateOptionsFromFlags());
  ASSIGN_OR_RETURN(std::string prompt, ReadPrompt(arguments));
  ASSIGN_OR_RETURN(const std::unique_ptr<TextModel> model,
                   OpenModelFromFlags());
  TokenStream stream = model->Generate(std::move(prompt), std::move(options));
  RETURN_IF_ERROR(PrintAnswer(stream, model->Info()).status());
  return stream.Err();
}

}  // namespace lockstep
