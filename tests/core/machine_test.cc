#include "core/machine.h"

#include "gtest/gtest.h"
#include "tests/support/temp_folder.h"

namespace lockstep {
namespace {

class MachineTest : public ::testing::Test {
 protected:
  MachineTest() {
    root_.Write("proc/meminfo", "MemTotal:  1000 kB\nMemAvailable:  800 kB\n");
  }

  testing::TempFolder root_;
};

TEST_F(MachineTest, WithoutLimitsTheMachineDecides) {
  root_.Write("proc/self/cgroup", "0::/pod\n");
  root_.Write("sys/fs/cgroup/pod/memory.max", "max\n");
  EXPECT_EQ(UsableMemory(root_.path()).total_bytes, 1000 * 1024);
  EXPECT_EQ(UsableMemory(root_.path()).available_bytes, 800 * 1024);
}

TEST_F(MachineTest, AnAncestorsVersion2LimitsApply) {
  root_.Write("proc/self/cgroup", "0::/pod/container\n");
  root_.Write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  root_.Write("sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  root_.Write("sys/fs/cgroup/pod/memory.max", "5000\n");
  root_.Write("sys/fs/cgroup/pod/memory.stat", "anon 1200\nfile 3000\n");
  EXPECT_EQ(UsableCores(root_.path()), 1);
  EXPECT_EQ(UsableMemory(root_.path()).total_bytes, 5000);
  EXPECT_EQ(UsableMemory(root_.path()).available_bytes, 3800);
}

TEST_F(MachineTest, Version1LimitsAtAContainersMountPointApply) {
  root_.Write("proc/self/cgroup", "4:memory:/a/b\n3:cpu,cpuacct:/a/b\n");
  root_.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "20000\n");
  root_.Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root_.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(UsableCores(root_.path()), 1);
  EXPECT_EQ(UsableMemory(root_.path()).total_bytes, 7000);
}

}  // namespace
}  // namespace lockstep
