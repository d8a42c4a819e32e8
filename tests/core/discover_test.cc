#include "core/discover.h"

#include <sys/fsuid.h>
#include <sys/stat.h>

#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace lockstep {
namespace {

class DiscoverTest : public ::testing::Test {
 protected:
  using Path = std::filesystem::path;
  using Names = std::vector<std::string>;

  Path AddModel(const Path& folder, const std::string& config = "{}") {
    temp_.Write(folder / "model.safetensors", "");
    return temp_.Write(folder / "config.json", config).parent_path();
  }

  // Relative to the root.
  Names Found(const DiscoverOptions& options = {}) {
    Names names;
    const auto note = [&](const DiscoveredModel& model) {
      names.push_back(model.path.lexically_relative(root_));
      return true;
    };
    EXPECT_OK(Discover(root_, note, options));
    return names;
  }

  // What is said of a model with `config`, but for its path.
  DiscoveredModel Describe(const std::string& config) {
    AddModel("only", config);
    DiscoveredModel model = Discover(root_).value().at(0);
    model.path.clear();
    return model;
  }

  testing::TempFolder temp_;
  const Path root_ = std::filesystem::canonical(temp_.path());
};

TEST_F(DiscoverTest, VisitsAFolderBeforeItsChildrenAndSiblingsByName) {
  for (const char* name : {"b", "a-1", "a/z", "a", ".hidden/m", "", "B"}) {
    AddModel(name);
  }
  EXPECT_EQ(Found(), (Names{".", ".hidden/m", "B", "a", "a/z", "a-1", "b"}));
}

TEST_F(DiscoverTest, NeedsAConfigAndAFileOfWeights) {
  temp_.Write("no-weights/config.json", "{}");
  temp_.Write("no-weights/model.safetensors.index.json", "{}");
  temp_.Write("no-weights/folder.safetensors/file", "");
  temp_.Write("no-config/model.safetensors", "");
  temp_.Write("config-is-a-folder/model.safetensors", "");
  temp_.Write("config-is-a-folder/config.json/file", "");
  temp_.Write("config-is-a-fifo/model.safetensors", "");
  ASSERT_EQ(mkfifo((root_ / "config-is-a-fifo/config.json").c_str(), 0600), 0);
  EXPECT_EQ(Found(), Names());
}

TEST_F(DiscoverTest, ReadsTheTypeAndTheQuantization) {
  temp_.Write("only/second.safetensors", "");
  const DiscoveredModel expected{.model_type = "qwen3",
                                 .quant_bits = 4,
                                 .quant_group = 64,
                                 .num_files = 2};
  for (const char* config : {
           R"({"model_type": "qwen3", "quantization_config": {"bits": 8},
               "quantization": {"bits": 4, "group_size": 64}})",
           R"({"model_type": "qwen3", "quantization": null,
               "quantization_config": {"bits": 4, "group_size": 64}})",
           "\xEF\xBB\xBF{\"model_type\": \"qwen3\",\r\n"
           R"("quantization": {"bits": 4, "group_size": 64}})",
       }) {
    EXPECT_EQ(Describe(config), expected) << config;
  }
}

TEST_F(DiscoverTest, AMalformedConfigMatchesWithBlanks) {
  for (const std::string& config :
       Names{"", "{", "[]", "\xFF", std::string(100'000, '['),
             R"({"model_type": 7, "quantization": "int4"})",
             R"({"quantization": {"bits": "4", "group_size": -1}})",
             R"({"quantization": {"bits": 1e30, "group_size": 4294967297}})",
             R"({"quantization": {"bits": 18446744073709551615}})"}) {
    EXPECT_EQ(Describe(config), DiscoveredModel{.num_files = 1})
        << config.substr(0, 80);
  }
}

TEST_F(DiscoverTest, FollowsLinksToFilesButNotToFolders) {
  const Path blobs = AddModel("blobs", R"({"model_type": "llama"})");
  const Path snapshot = root_ / "snapshot";
  std::filesystem::create_directory(snapshot);
  for (const char* name : {"config.json", "model.safetensors"}) {
    std::filesystem::create_symlink(Path("../blobs") / name, snapshot / name);
  }
  std::filesystem::create_symlink("absent", snapshot / "broken.safetensors");
  std::filesystem::create_symlink(blobs, root_ / "link");
  std::filesystem::create_symlink(root_, snapshot / "loop");

  EXPECT_EQ(Found(), (Names{"blobs", "snapshot"}));
  EXPECT_EQ(Discover(root_).value().at(1),
            (DiscoveredModel{snapshot, "llama", 0, 0, 1}));
  // The root itself may be a link, and relative.
  const Path link = std::filesystem::relative(root_) / "link";
  EXPECT_EQ(Discover(link).value().at(0).path, blobs);
}

TEST_F(DiscoverTest, SkipsWhatItMayNotRead) {
  const Path folder = AddModel("a");
  std::filesystem::permissions(AddModel("b") / "config.json", {});
  AddModel("c");
  std::filesystem::permissions(folder, {});
  // Root may read everything, so it reads as nobody. Others are left as is.
  ASSERT_EQ(chmod(root_.c_str(), 0755), 0);
  const int user = setfsuid(65534);
  EXPECT_EQ(Found(), Names{"c"});
  EXPECT_TRUE(absl::IsPermissionDenied(Discover(folder).status()));
  setfsuid(user);
  std::filesystem::permissions(folder, std::filesystem::perms::owner_all);
}

TEST_F(DiscoverTest, GoesDeep) {
  Path deep;
  for (int depth = 0; depth < 500; ++depth) {
    deep /= "d";
    ASSERT_EQ(mkdir((root_ / deep).c_str(), 0700), 0);
  }
  AddModel(deep);
  AddModel("e");
  EXPECT_EQ(Found(), (Names{deep, "e"}));
}

TEST_F(DiscoverTest, StopsWhenTheCallerHasSeenEnough) {
  AddModel("a");
  AddModel("b");
  int visits = 0;
  EXPECT_OK(Discover(root_, [&](const auto&) { return ++visits == 0; }));
  EXPECT_EQ(visits, 1);

  std::stop_source source;
  const auto stop = [&](const auto&) { return source.request_stop(); };
  EXPECT_TRUE(absl::IsCancelled(Discover(root_, stop, {source.get_token()})));
}

TEST_F(DiscoverTest, LooksBelowAFolderThatIsRefused) {
  AddModel("a");
  AddModel("a/b");
  const auto not_a = [](const Path& path) { return path.filename() != "a"; };
  EXPECT_EQ(Found({.may_read = not_a}), Names{"a/b"});
}

TEST_F(DiscoverTest, NamesARootThatIsNoFolder) {
  for (const Path& root : {root_ / "absent", temp_.Write("file", "")}) {
    const absl::Status status = Discover(root).status();
    EXPECT_THAT(std::string(status.message()),
                ::testing::HasSubstr(root.native()));
  }
}

}  // namespace
}  // namespace lockstep
