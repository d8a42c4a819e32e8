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
