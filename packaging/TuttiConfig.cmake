# find_package(Tutti) gives the targets Tutti::nccl and Tutti::rccl.
get_filename_component(_tutti_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
foreach(_tutti_file libnccl.so.2 librccl.so.1)
  string(SUBSTRING ${_tutti_file} 3 4 _tutti_name)
  if(NOT TARGET Tutti::${_tutti_name})
    add_library(Tutti::${_tutti_name} SHARED IMPORTED)
    set_target_properties(Tutti::${_tutti_name} PROPERTIES
      IMPORTED_LOCATION "${_tutti_prefix}/lib/${_tutti_file}"
      IMPORTED_SONAME ${_tutti_file}
      INTERFACE_INCLUDE_DIRECTORIES "${_tutti_prefix}/include")
  endif()
endforeach()
