#include "cli/mdh.h"

#include "cli/folder.h"

weft_status emit_mdh(job *work, const invocation *call, weft_diag *diag)
{
    if (!call->output_path)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "--to mdh writes several files, so it needs -o DIR");
    if (call->inputs.count)
        return weft_fail(diag, WEFT_ERR_ARGUMENT, "--to mdh takes no inputs: macros give the sizes and types");
    weft_status status = weft_program_load(call->file, &work->program, diag);
    if (status || (status = weft_mdh_create(work->program, call->kernel, call->options, &work->mdh, diag)))
        return status;
    const weft_mdh_sources *sources = weft_mdh_describe(work->mdh);
    const named_text files[FOLDER_FILES] = {
        {"test_", ".cu", sources->test}, {"", "_1.cu", sources->first}, {"", "_2.cu", sources->second}};
    return save_in_folder(call->output_path, sources->name, files, diag);
}

weft_status tune_mdh(job *work, const invocation *call, const weft_tuning *tuning, weft_tuned *tuned, weft_diag *diag)
{
    weft_status status = weft_mdh_create(work->program, call->kernel, call->options, &work->mdh, diag);
    return status ? status : weft_mdh_tune(work->mdh, work->kernel, tuning, tuned, diag);
}
