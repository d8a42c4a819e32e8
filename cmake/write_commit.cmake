# A script that writes the source's commit to the header OUT, if it has changed.
# COMMIT overrides git, for a copy of the source that has no .git.

cmake_minimum_required(VERSION 3.25)

if(NOT COMMIT AND EXISTS ${SOURCE}/.git)
  execute_process(
    COMMAND git -C ${SOURCE} describe --always --dirty --abbrev=12 --exclude=*
    OUTPUT_VARIABLE COMMIT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT COMMIT)
  set(COMMIT unknown)
endif()
file(CONFIGURE OUTPUT ${OUT} CONTENT "#define LOCKSTEP_COMMIT \"@COMMIT@\"\n" @ONLY ESCAPE_QUOTES)
