version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # The services are named after the C++ contract.
    - SERVICE_SUFFIX
  ignore_only:
    # The internal protocol comments what its names do not say.
    COMMENTS:
      - lockstep/worker
    # Its two streams carry the same messages.
    RPC_REQUEST_RESPONSE_UNIQUE:
      - lockstep/worker
    RPC_REQUEST_STANDARD_NAME:
      - lockstep/worker
    RPC_RESPONSE_STANDARD_NAME:
      - lockstep/worker
