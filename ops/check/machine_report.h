#ifndef LOCKSTEP_OPS_CHECK_MACHINE_REPORT_H_
#define LOCKSTEP_OPS_CHECK_MACHINE_REPORT_H_

#include <string>
#include <vector>

namespace lockstep::ops {

struct Finding {
  std::string subject;  // Such as "driver".
  std::string text;     // What is there, or why nothing is.
};

// What this machine offers to the devices and the collectives. It opens the GPU
// driver and the libraries that are installed.
std::vector<Finding> MachineReport();

// The CUDA library calls this as the program starts, if it is linked in.
bool RegisterGpuReport(std::vector<Finding> (*report)());

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_CHECK_MACHINE_REPORT_H_
