#include "worker/valid_request.h"

#include <cmath>

#include "tests/worker/scheduler_simulation.h"

namespace lockstep::simulated {
namespace {

using testing::FailsWith;

std::vector<TokenBias> BansBelow(TokenId end) {
  std::vector<TokenBias> bans;
  bans.reserve(end);
  for (TokenId id = 0; id < end; ++id) bans.push_back({id, -INFINITY});
  return bans;
}

TEST(ValidRequestTest, NamesWhatIsWrong) {
  const std::vector<std::pair<EngineRequest, std::string>> cases = {
      {{}, "no tokens"},
      {{.prompt = {50}}, "id 50, but the model's ids are 0 to 49"},
      {{.prompt = {1}, .generated = {-1}}, "id -1"},
      {{.prompt = std::vector(256, 1)}, "256 tokens"},
      {{.prompt = {1}, .generated = {1}, .max_tokens = 1}, "limit is 1"},
      {{.prompt = {1}, .sampling = {.temperature = NAN}}, "temperature"},
      {{.prompt = {1}, .sampling = {.top_k = -1}}, "top_k"},
      {{.prompt = {1}, .max_tokens = -1}, "max_tokens"},
      {{.prompt = {1}, .sampling = {.min_p = 1.5F}}, "min_p"},
      {{.prompt = {1}, .sampling = {.repeat_penalty = 0}}, "repeat_penalty"},
      {{.prompt = {1}, .sampling = {.presence_penalty = NAN}}, "presence"},
      {{.prompt = {1}, .sampling = {.frequency_penalty = INFINITY}},
       "frequency"},
      {{.prompt = {1}, .logit_bias = {{50, 1}}}, "logit_bias holds the id 50"},
      {{.prompt = {1}, .logit_bias = {{4, 1}, {2, 1}, {4, 2}}}, "id 4 twice"},
      {{.prompt = {1}, .logit_bias = {{4, INFINITY}}}, "must be finite"},
      {{.prompt = {1}, .logit_bias = BansBelow(50)}, "ban all 50 tokens"},
      {{.prompt = {1},
        .stop_tokens = {49},
        .logit_bias = BansBelow(49),
        .min_tokens = 1},
       "under min_tokens ban all 50"},
      {{.prompt = {1}, .min_tokens = -1}, "min_tokens"},
      {{.prompt = {1}, .thinking = {.close = 50, .tokens = 1}}, "thinking"},
      {{.prompt = {1}, .thinking = {.tokens = -1}}, "thinking"},
      {{.prompt = {1}, .logprobs = 21}, "logprobs must be from 0 to 20"},
      {{.prompt = {1}, .prompt_logprobs = -1}, "prompt_logprobs"},
      {{.prompt = {1}, .generated = {1}, .prompt_logprobs = 0}, "resumes"}};
  for (const auto& [request, message] : cases) {
    EXPECT_THAT(ValidRequest::From(request, kVocabulary, kContext),
                FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
  EXPECT_THAT(
      ValidRequest::From({.prompt = {1}, .logit_bias = BansBelow(20481)}, 30000,
                         kContext),
      FailsWith(absl::StatusCode::kInvalidArgument, "limit is 20480"));
  EXPECT_EQ(Request(10, 1000).max_length, kContext);
}

}  // namespace
}  // namespace lockstep::simulated
