# The models of `serve` and `router`: finding, loading, following and closing.
lockstep_library(hosting
  PUBLIC lockstep_core lockstep_front lockstep_hub lockstep_process
         lockstep_replicas lockstep_router lockstep_worker_rpc
  PRIVATE lockstep_tokenizer)
