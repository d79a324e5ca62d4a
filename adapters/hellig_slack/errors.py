"""Maps Slack's error codes and HTTP statuses to the exceptions of `hellig.chat`."""

from collections.abc import Mapping
from typing import Any

import aiohttp

from hellig.chat import BadFormat, Refused, RetryLater, Unreachable

PERMANENT_ERRORS = Refused, Unreachable
TRANSIENT_ERRORS = RetryLater, OSError

# Only an error about one chat, message, file or user is permanent. Any other code, such as
# `token_revoked` or `message_limit_exceeded`, can clear without a change to the request.
_CODES: dict[type[Exception], str] = {
    Unreachable: """
        app_access_restricted cannot_reply_to_message channel_is_limited_access channel_not_found
        ekm_access_denied invalid_channel is_archived is_inactive messages_tab_disabled
        not_in_channel posting_to_channel_denied restricted_action user_disabled
        restricted_action_non_threadable_channel restricted_action_read_only_channel
        restricted_action_thread_locked restricted_action_thread_only_channel
        team_access_not_granted
    """,
    BadFormat: """
        invalid_blocks invalid_blocks_format msg_blocks_too_long msg_blocks_too_many msg_too_long
    """,
    Refused: """
        invalid_arg_name invalid_arguments missing_argument missing_scope unknown_method
        channel_type_not_supported method_not_supported_for_channel_type

        block_mismatch cant_delete_message cant_update_message edit_window_closed
        invalid_metadata_format invalid_metadata_schema invalid_thread_ts markdown_text_conflict
        message_not_found message_not_in_streaming_state message_not_owned_by_app
        metadata_must_be_sent_from_app metadata_too_large no_text stopped_by_user
        streaming_state_conflict thread_not_found

        access_denied blocked_file_type canvas_disabled_file_team canvas_disabled_user_team
        canvas_globally_disabled file_deleted file_not_found file_type_not_allowed
        file_upload_size_restricted file_uploads_disabled file_uploads_except_images_disabled
        not_visible snippet_too_large storage_limit_reached template_not_visible

        slack_connect_blocked_file_type slack_connect_canvas_sharing_blocked
        slack_connect_clip_sharing_blocked slack_connect_file_link_sharing_blocked
        slack_connect_file_upload_sharing_blocked slack_connect_lists_sharing_blocked

        no_such_subteam plan_upgrade_required
        exchanged_trigger_id expired_trigger_id invalid_trigger_id view_too_large

        invalid_user_combination user_not_found user_not_in_channel user_not_visible
    """,
    ConnectionError: "fatal_error internal_error",  # Slack may have applied the request.
}
_ERROR_TYPES = frozendict(
    (code, error_type) for error_type, codes in _CODES.items() for code in codes.split()
)


def classify_response(status: int, headers: Mapping[str, str], data: Any = None) -> Exception:
    """Return the exception for a failed response. Its message is Slack's error code, if any."""
    code = str(data.get("error") or "") if isinstance(data, dict) else ""
    reason = code or f"HTTP {status}"
    if status >= 500 or status == 408 or (status == 200 and not code):
        return ConnectionError(reason)
    if error_type := Refused if status == 413 else _ERROR_TYPES.get(code):
        return error_type(reason)
    try:
        return RetryLater(reason, float(headers["Retry-After"]))
    except KeyError, ValueError:
        return RetryLater(reason)


def classify_network_error(error: Exception) -> Exception:
    """Raise the result unchained: some of aiohttp's errors carry the request's headers."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return RetryLater(f"cannot connect to {error.host}: {error.os_error}")
    return ConnectionError(f"Slack did not respond ({type(error).__name__})")
