#ifndef LOCKSTEP_TESTS_SERVICES_BACKENDS_CONFORMANCE_FIXTURE_H_
#define LOCKSTEP_TESTS_SERVICES_BACKENDS_CONFORMANCE_FIXTURE_H_

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "core/logging.h"
#include "core/registry.h"
#include "tests/services/backends/read_stream.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace lockstep::testing {

// The tiny Llama with a tokenizer in which each byte is its own id, and these
// follow. kCallBody spells a whole call. By default kEos is suppressed.
enum : TokenId {
  kBos = 256,
  kEos,
  kThink,
  kThinkEnd,
  kCall,
  kCallBody,
  kCallEnd,
};

inline std::string ByteTokenizerJson() {
  std::string vocabulary;
  int stand_in = 0x100;  // GPT-2's spelling of the bytes that do not print.
  for (int byte = 0; byte < 256; ++byte) {
    const bool prints =
        (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    absl::StrAppendFormat(&vocabulary, R"(%s"\u%04x": %d)", byte > 0 ? "," : "",
                          prints ? byte : stand_in++, byte);
  }
  return absl::StrFormat(R"({
    "added_tokens": [
      {"id": 256, "content": "<s>", "special": true},
      {"id": 257, "content": "</s>", "special": true},
      {"id": 258, "content": "<think>", "special": false},
      {"id": 259, "content": "</think>", "special": false},
      {"id": 260, "content": "<tool_call>", "special": false},
      {"id": 261, "content": "{\"name\":\"add\",\"arguments\":{\"a\":1}}",
       "special": false},
      {"id": 262, "content": "</tool_call>", "special": false}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "post_processor": {
      "type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
      "special_tokens": {"<s>": {"id": "<s>", "ids": [256]}}},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": [], "vocab": {%s}}})",
                         vocabulary);
}

inline void WriteTextModel(const TempFolder& root,
                           const std::filesystem::path& name) {
  root.Write(name / "tokenizer.json", ByteTokenizerJson());
  root.Write(name / "tokenizer_config.json",
             R"({"bos_token": "<s>", "eos_token": "</s>"})");
  root.Write(name / "generation_config.json", R"({"suppress_tokens": [257]})");
  root.Write(
      name / "chat_template.jinja",
      "{{ bos_token }}{{ greeting }}"
      "{% for t in tools or [] %}{{ t.function.name }},"
      "{{ t.function.description }},{{ t.function.parameters | tojson }};"
      "{% endfor %}"
      "{% for m in messages %}{{ m.role }}{{ m.name }}{{ m.tool_call_id }}:"
      "{{ m.reasoning_content }}{{ m.content }}"
      "{% for c in m.tool_calls or [] %}<tool_call>{{ c.id }}"
      "{{ c.function.name }}{{ c.function.arguments | tojson }}"
      "</tool_call>{% endfor %};{% endfor %}"
      "{% if add_generation_prompt %}>"
      "{% if enable_thinking %}<think>{% endif %}{% endif %}");
  const std::filesystem::path llama =
      LOCKSTEP_SOURCE_DIR "/tests/data/tiny_models/llama";
  for (const char* file : {"config.json", "model.safetensors"}) {
    std::filesystem::copy(llama / file, root.path() / name);
  }
}

// A `lockstep` that ends with this object, or with this process.
class ChildProcess {
 public:
  explicit ChildProcess(std::vector<std::string> words) {
    words.insert(words.begin(), LOCKSTEP_PROGRAM);
    std::vector<char*> arguments(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
    pid_ = vfork();  // NOLINT: fork() would run gRPC's handlers.
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      execv(arguments[0], arguments.data());
      _exit(127);
    }
    CHECK(pid_ > 0);
  }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() {
    kill(pid_, SIGTERM);
    waitpid(pid_, nullptr, 0);
  }

 private:
  pid_t pid_ = 0;
};

// Gives a test the model "tiny" through the backend that its parameter names.
// For `remote`, a real `lockstep serve` runs it, and can load "spare" too.
class ConformanceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    WriteTextModel(root_, "tiny");
    WriteTextModel(root_, "spare");
    if (!remote()) {
      ASSERT_OK_AND_ASSIGN(model_, Load("tiny", {.threads = 1}));
      return;
    }
    server_ = std::make_unique<ChildProcess>(std::vector<std::string>{
        "serve", "--model", root_.path() / "tiny", "--model-root", root_.path(),
        "--grpc", address_, "--http", "127.0.0.1:0", "--device", "cpu",
        "--threads", "1", "--log-level", "warning"});
    ASSERT_TRUE(Eventually([&] {
      auto model = Load("tiny");
      if (model.ok()) model_ = *std::move(model);
      return model_ != nullptr;
    }));
  }

  static bool remote() { return GetParam() == "remote"; }

  absl::StatusOr<std::unique_ptr<TextModel>> Load(const std::string& name,
                                                  LoadOptions options = {}) {
    if (!remote()) return LoadInProcess(name, options);
    options.backend = "remote";
    options.address = address_;
    return LoadModel(name, options);
  }

  absl::StatusOr<std::unique_ptr<TextModel>> LoadInProcess(
      const std::string& name, LoadOptions options) {
    options.backend = "cpu";
    return LoadModel(root_.path() / name, options);
  }

  const TempFolder root_;
  const std::string address_ = "unix:" + (root_.path() / "socket").string();
  std::unique_ptr<ChildProcess> server_;
  std::unique_ptr<TextModel> model_;
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_SERVICES_BACKENDS_CONFORMANCE_FIXTURE_H_
