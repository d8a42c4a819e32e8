#ifndef LOCKSTEP_TESTS_SUPPORT_TEMP_FOLDER_H_
#define LOCKSTEP_TESTS_SUPPORT_TEMP_FOLDER_H_

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "core/logging.h"

namespace lockstep::testing {

// A new empty folder, removed with all that it holds on destruction.
class TempFolder {
 public:
  TempFolder() {
    std::string pattern =
        std::filesystem::temp_directory_path() / "lockstep-test-XXXXXX";
    CHECK(mkdtemp(pattern.data()) != nullptr);
    path_ = pattern;
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

  // Writes a file, making its folders, and returns its path.
  std::filesystem::path Write(const std::filesystem::path& name,
                              std::string_view content) const {
    std::filesystem::path file = path_ / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << content;
    return file;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace lockstep::testing

#endif  // LOCKSTEP_TESTS_SUPPORT_TEMP_FOLDER_H_
