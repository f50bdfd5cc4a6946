"""Parallel-jaw grasps on completed objects."""

from pointfill.grasping.hand import DEFAULT_GRIPPER_WIDTH, Grasp, GraspList, get_hand_lines
from pointfill.grasping.planner import check_grasp_options, plan_grasps

__all__ = [
    "DEFAULT_GRIPPER_WIDTH",
    "Grasp",
    "GraspList",
    "check_grasp_options",
    "get_hand_lines",
    "plan_grasps",
]
