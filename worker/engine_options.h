#ifndef LOCKSTEP_WORKER_ENGINE_OPTIONS_H_
#define LOCKSTEP_WORKER_ENGINE_OPTIONS_H_

#include <filesystem>
#include <string>

namespace lockstep {

// What a rank loads and how it runs. Each field mirrors the flag of the same
// name, and errors cite that flag.
struct EngineOptions {
  std::string model_name;
  std::filesystem::path model_folder;
  bool random_weights = false;  // Needs only config.json.

  std::string device = "auto";  // auto, cpu or cuda.
  int threads = 0;              // Per rank. 0 shares out the usable cores.
  // How many replicas, this one included, have all their ranks starting on this
  // machine now. 0 if the ranks were started one by one.
  int started_together = 0;
  bool restarted = false;  // Then the other replicas have loaded already.
  // How many machines like this one share the group: --tp over --local-ranks.
  int machines = 1;

  int gpu = 0;  // This rank's entry of --gpus.
  // The share of a GPU's memory that a rank may fill, the KV cache included.
  double gpu_memory_utilization = 0.9;
  // exact keeps the same bits whatever the batch or the number of ranks. fast
  // gives that up for speed.
  std::string numerics = "exact";
  // none, int8 or int4: what the weights become as they are loaded.
  std::string quantize = "none";
  // ngram or off. Speculation changes no token, only how many a step gives.
  std::string speculate = "ngram";

  int context = 0;          // 0 takes the model's own length.
  int kv_cache_tokens = 0;  // 0 sizes the pool from the machine's memory.
  // auto, f32, f16 or int8. auto is f32 for f32 weights and f16 for the rest.
  std::string kv_cache_dtype = "auto";

  // For these three, 0 takes what suits the device.
  int max_prefill_tokens = 0;  // The most prompt tokens in one step.
  // The most prompt tokens in a step that also decodes, which bounds how long
  // a new prompt stalls the running streams.
  int max_interleaved_tokens = 0;
  int max_running = 0;     // The most requests that hold KV pages.
  int max_waiting = 4096;  // More are refused.
};

}  // namespace lockstep

#endif  // LOCKSTEP_WORKER_ENGINE_OPTIONS_H_
