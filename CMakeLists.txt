cmake_minimum_required(VERSION 3.20)

project(GliomaSeg)

set(EXTENSION_CONTRIBUTORS "The GliomaSeg developers")
set(EXTENSION_DESCRIPTION "Segments adult glioma in brain MRI in seconds, shows where it is unsure, and helps to correct and measure the mask. For research use.")
set(EXTENSION_DEPENDS NA)

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(GliomaSeg)

# The macro installs nothing above the directory that calls it, so the library and resources are listed here.
file(GLOB_RECURSE LIBRARY_SCRIPTS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS GliomaSegLib/*.py)
file(GLOB_RECURSE LIBRARY_RESOURCES RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
  GliomaSegLib/export/templates/*
  GliomaSegLib/py.typed
  GliomaSegLib/weights/*
  Resources/*
  )
slicerMacroBuildScriptedModule(NAME GliomaSegLib SCRIPTS ${LIBRARY_SCRIPTS} RESOURCES ${LIBRARY_RESOURCES})

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
