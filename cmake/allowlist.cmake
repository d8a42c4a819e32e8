# LOCKSTEP_OPS: a build with some operators only.

# Sets LOCKSTEP_ALLOWED_OPS to the class names that LOCKSTEP_OPS asks for.
function(lockstep_read_allowlist)
  set(known)
  lockstep_glob(headers ${PROJECT_SOURCE_DIR}/ops/base/*.h)
  foreach(header IN LISTS headers)
    file(READ ${header} text)
    string(REGEX MATCHALL "OperatorBase<[A-Za-z0-9]+" bases "${text}")
    list(TRANSFORM bases REPLACE ".*<" "")
    list(APPEND known ${bases})
  endforeach()

  # AddNorm may be spelled add_norm, as in Python.
  string(TOLOWER "${known}" lower_known)
  string(REGEX MATCHALL "[^,; ]+" wanted "${LOCKSTEP_OPS}")
  set(allowed)
  foreach(name IN LISTS wanted)
    string(REPLACE "_" "" lower ${name})
    string(TOLOWER ${lower} lower)
    list(FIND lower_known ${lower} index)
    if(index EQUAL -1)
      list(JOIN known ", " known)
      message(FATAL_ERROR "LOCKSTEP_OPS names ${name}, but the operators are: ${known}")
    endif()
    list(GET known ${index} name)
    list(APPEND allowed ${name})
  endforeach()
  set(LOCKSTEP_ALLOWED_OPS ${allowed} PARENT_SCOPE)
endfunction()
lockstep_read_allowlist()

# Sets `out` to the sources that the patterns in ARGN match, less those that
# register only operators which are left out.
function(lockstep_glob_operators out)
  lockstep_glob(sources ${ARGN})
  if(LOCKSTEP_OPS)
    # Only these two can make the weights and caches that the others read.
    string(JOIN "|" kept ${LOCKSTEP_ALLOWED_OPS} PackWeights WriteKv)
    foreach(source IN LISTS sources)
      file(STRINGS ${source} lines REGEX "^LOCKSTEP_REGISTER_OPERATOR")
      if(lines AND NOT lines MATCHES "\\((${kept}),")
        list(REMOVE_ITEM sources ${source})
      endif()
    endforeach()
  endif()
  set(${out} ${sources} PARENT_SCOPE)
endfunction()
