def test_choosing_a_projector_plans_again(start, model, companions):
    user = start(model)
    assert not user.plan().spec.projector
    user.set("mmproj", str(companions["fixed"]))
    assert user.plan().spec.projector
