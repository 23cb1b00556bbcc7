#include "cli/folder.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

/* Makes every missing folder above a file. */
static weft_status make_folders(char *path, weft_diag *diag)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) && errno != EEXIST)
            return weft_fail(diag, WEFT_ERR_FILE, "cannot make the folder %s: %s", path, strerror(errno));
    }
    return WEFT_OK;
}

weft_status save_in_folder(const char *folder, const char *kernel, const named_text *files, weft_diag *diag)
{
    char paths[FOLDER_FILES][PATH_MAX];
    weft_outputs outputs = {0};
    weft_status status = *folder ? WEFT_OK : weft_fail(diag, WEFT_ERR_ARGUMENT, "-o takes a folder, not ''");
    for (int k = 0; k < FOLDER_FILES && files[k].text && !status; k++) {
        if (snprintf(paths[k], PATH_MAX, "%s/%s%s%s", folder, files[k].prefix, kernel, files[k].suffix) >= PATH_MAX)
            status = weft_fail(diag, WEFT_ERR_FILE, "the path of -o is too long");
        else if (!(status = make_folders(paths[k], diag)))
            status = weft_outputs_add(&outputs, paths[k], &(weft_bytes){files[k].text, strlen(files[k].text)}, 1, diag);
    }
    status = weft_outputs_finish(&outputs, status, diag);
    for (int k = 0; k < FOLDER_FILES && files[k].text && !status; k++)
        puts(paths[k]);
    return status;
}
