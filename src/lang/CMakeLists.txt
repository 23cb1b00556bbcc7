weft_module(lang weft_base)
weft_embed(weft_lang weft_complex_source complex.weft)

# What `import` finds if there is no such file beside the program.
file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.weft)
foreach(file ${files})
  get_filename_component(stem ${file} NAME_WE)
  weft_embed(weft_lang weft_shipped_${stem} ${file})
  string(APPEND shipped "X(${stem})")
endforeach()
set_source_files_properties(import.c PROPERTIES COMPILE_DEFINITIONS "WEFT_SHIPPED=${shipped}")
