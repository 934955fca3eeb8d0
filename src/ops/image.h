/* Checking a cubin against its manifest, from the bytes alone. */
#ifndef OPS_IMAGE_H
#define OPS_IMAGE_H

#include <sm86train/kernel.h>

/* Telemetry that holds what the manifest expects, and nothing counted yet. */
sm86t_telemetry image_expectations(const sm86t_manifest *manifest);

/* Decodes the cubin, counts into `telemetry`, and sets its failure if the image is not the one
 * described. The status is only for running out of memory. */
sm86t_status image_inspect(const sm86t_manifest *manifest, const uint8_t *bytes, size_t byte_count,
                           const uint8_t *sha256, sm86t_telemetry *telemetry);

/* SM86T_OK, or SM86T_ERROR_EMIT with a message, according to the telemetry's failure. */
sm86t_status image_status(const sm86t_telemetry *telemetry);

#endif
