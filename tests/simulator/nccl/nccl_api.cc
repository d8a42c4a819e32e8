// The functions of libnccl.so.2 that Lockstep uses, on the simulated GPUs.
//
// LOCKSTEP_SIMULATED_NCCL_VERSION replaces the version code. Of NCCL's own
// variables it knows NCCL_HOSTID and NCCL_COMM_BLOCKING.

#include <nccl.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <mutex>
#include <optional>
#include <string>

#include "tests/simulator/nccl/communicator.h"

// NOLINTNEXTLINE(readability-identifier-naming): as nccl.h declares it.
struct ncclComm {
  std::optional<lockstep::simulator::nccl::Communicator> communicator;
  std::atomic<bool> in_use = false;
};

namespace lockstep::simulator::nccl {
namespace {

int Setting(const char* name, int otherwise) {
  const char* const text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoi(text);
}

// No handle is freed, so that a stale one is recognized.
ncclComm& NewHandle() {
  static std::mutex mutex;
  static auto& handles = *new std::list<ncclComm>;
  const std::lock_guard lock(mutex);
  return handles.emplace_back();
}

// For misuse after which NCCL might crash, or might not.
[[noreturn]] void Crash(const char* reason) {
  std::fprintf(stderr, "simulated NCCL: %s\n", reason);
  std::abort();
}

template <typename Body>
ncclResult_t Use(ncclComm_t comm, Body body) {
  if (comm == nullptr) return Refuse(ncclInvalidArgument, "comm is null");
  if (comm->in_use.exchange(true)) Crash("two threads use one communicator");
  if (!comm->communicator) Crash("a communicator is used after its end");
  const ncclResult_t result = body(*comm->communicator);
  comm->in_use = false;
  return result;
}

ncclResult_t End(ncclComm_t comm, ncclResult_t (Communicator::*end)()) {
  if (comm == nullptr) return ncclSuccess;
  return Use(comm, [&](Communicator& communicator) {
    const ncclResult_t result = (communicator.*end)();
    if (result == ncclSuccess) comm->communicator.reset();
    return result;
  });
}

ncclResult_t Issue(ncclComm_t comm, const Request& request) {
  return Use(comm, [&](Communicator& communicator) {
    return communicator.Issue(request);
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): as nccl.h declares them.
extern "C" {

ncclResult_t ncclGetVersion(int* version) {
  if (version == nullptr) return Refuse(ncclInvalidArgument, "version is null");
  *version = Setting("LOCKSTEP_SIMULATED_NCCL_VERSION", NCCL_VERSION_CODE);
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess:
      return "no error";
    case ncclUnhandledCudaError:
      return "a CUDA error";
    case ncclSystemError:
      return "a system error";
    case ncclInvalidArgument:
      return "an invalid argument";
    case ncclInvalidUsage:
      return "invalid usage";
    case ncclInProgress:
      return "a call in progress";
    default:
      return "a result that is not simulated";
  }
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  thread_local std::string text;
  text = LastError();
  return text.c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  if (uniqueId == nullptr) return Refuse(ncclInvalidArgument, "the id is null");
  const std::optional<Ticket> ticket = Exchange::NewGroup();
  if (!ticket) return Refuse(ncclSystemError, "cannot create shared memory");
  // At the very end, where an id that is cut short loses it.
  *uniqueId = {};
  std::memcpy(std::end(uniqueId->internal) - sizeof(Ticket), &*ticket,
              sizeof(Ticket));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks,
                                    ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  constexpr ncclConfig_t kDefaults = NCCL_CONFIG_INITIALIZER;
  const ncclConfig_t& given = config != nullptr ? *config : kDefaults;
  if (comm == nullptr) return Refuse(ncclInvalidArgument, "comm is null");
  *comm = nullptr;
  if (given.magic != kDefaults.magic) {
    return Refuse(ncclInvalidArgument, "the config is not initialized");
  }
  if (rank < 0 || rank >= nranks || nranks > kMostRanks) {
    return Refuse(ncclInvalidArgument, "rank or nranks is out of range");
  }
  int gpu = 0;
  if (cudaGetDevice(&gpu) != cudaSuccess) {
    return Refuse(ncclUnhandledCudaError, "there is no GPU");
  }
  Ticket ticket;
  std::memcpy(&ticket, std::end(commId.internal) - sizeof(Ticket),
              sizeof(Ticket));
  *comm = &NewHandle();
  (*comm)->communicator.emplace(
      gpu, Setting("NCCL_COMM_BLOCKING", given.blocking) != 0);
  return Use(*comm, [&](Communicator& communicator) {
    return communicator.Join(ticket, rank, nranks);
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  if (asyncError == nullptr) {
    return Refuse(ncclInvalidArgument, "asyncError is null");
  }
  return Use(comm, [&](Communicator& communicator) {
    *asyncError = communicator.Poll();
    return ncclSuccess;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return End(comm, &Communicator::Abort);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return End(comm, &Communicator::Destroy);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff,
                           size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  return Issue(
      comm, {Action::kGather, sendbuff, recvbuff, sendcount, datatype, stream});
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  const bool integers = datatype == ncclInt32 || datatype == ncclUint32;
  if (op != ncclSum || (!integers && datatype != ncclFloat32)) {
    return Refuse(ncclInvalidArgument, "only sums of 32 bits are simulated");
  }
  return Issue(comm, {integers ? Action::kAddIntegers : Action::kAddFloats,
                      sendbuff, recvbuff, count, datatype, stream});
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace lockstep::simulator::nccl
