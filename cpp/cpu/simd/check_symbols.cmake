# Fails if OBJECTS, compiled for SET, hold an inline function that the linker could hand to a
# processor without that set: one outside the set's namespace, of which BASELINE has no copy.
execute_process(COMMAND ${NM} ${OBJECTS} OUTPUT_VARIABLE own COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${NM} ${BASELINE} OUTPUT_VARIABLE safe COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " W [^\n]+\n" shared "${own}")
list(FILTER shared EXCLUDE REGEX "[0-9]${SET}")
foreach(symbol IN LISTS shared)
  string(FIND "${safe}" "${symbol}" place)
  if(place EQUAL -1)
    message(FATAL_ERROR "Move this into namespace JAXPAD_ISA, or make it JAXPAD_INLINE:${symbol}")
  endif()
endforeach()
file(TOUCH ${SET}.checked)
