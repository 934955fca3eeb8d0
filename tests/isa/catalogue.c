/* Walks the catalogue's plans and their launches. */
#include "isa/catalogue.h"

#include "support/test.h"

#include <sm86train/plan.h>

void visit_catalogue(unsigned stride, image_visitor *visit, void *context)
{
    assert_true(sm86t_catalogue_count() > 0);
    for (uint32_t index = 0; index < sm86t_catalogue_count(); index += stride) {
        sm86t_plan *plan = NULL;
        sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
        assert_ok(sm86t_catalogue_plan(&plan, index));
        assert_ok(sm86t_plan_describe(plan, &info));
        for (uint32_t launch = 0; launch < info.launch_count; launch++) {
            sm86t_image_result image = SM86T_INIT(sm86t_image_result);
            assert_ok(sm86t_plan_image(plan, launch, &image));
            visit(image.bytes, image.byte_count, context);
        }
        sm86t_plan_free(plan);
    }
}
